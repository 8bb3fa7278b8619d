# PostgreSQL replicated into DuckDB, to try firn: POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up --build
name: firn

services:
  postgres:
    image: postgres:18
    command: ["postgres", "-c", "wal_level=logical"]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the example database}
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the server that runs shop.sql listens only on its socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "postgres"]
      interval: 2s
      retries: 30

  firn:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      # The example's database has no certificate, and is reached over the containers' own network.
      SOURCE_URL: postgres://postgres@postgres:5432/shop?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - ./firn.properties:/etc/firn/firn.properties:ro
      - firn:/var/lib/firn
    ports:
      - 127.0.0.1:9464:9464
    # Docker cannot tell exit 1 from exits 2 and 3, which no restart mends, so the restarts are few.
    restart: on-failure:3
    stop_grace_period: 90s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  postgres:
  firn:
