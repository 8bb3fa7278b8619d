import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;

/**
 * Apache Kafka brokers, Java's own clients and the Debezium engine, all in one JVM so that one start serves them. It
 * answers each line of JSON on standard input with one on standard output, and ends when the input does.
 */
public class Harness {
  private static final ObjectMapper JSON = new ObjectMapper();
  private final Map<String, KafkaRaftServer> brokers = new HashMap<>();
  private final Map<String, Producer<byte[], byte[]>> producers = new HashMap<>();
  private final Map<String, Closeable> engines = new HashMap<>();
  private final String bootstrap;
  private Admin admin;

  private Harness(String bootstrap) {
    this.bootstrap = bootstrap;
  }

  public static void main(String[] args) throws IOException {
    PrintStream replies = System.out;
    System.setOut(System.err);
    Harness harness = new Harness(args[0]);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      try {
        replies.println(JSON.writeValueAsString(Collections.singletonMap("result", harness.run(JSON.readTree(line)))));
      } catch (Throwable error) {
        replies.println(JSON.writeValueAsString(Map.of("error", Utils.stackTrace(error))));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private Object run(JsonNode request) throws Exception {
    String name = request.path("name").asText();
    int number = request.path("number").asInt();
    Map<String, String> settings = new HashMap<>();
    request.path("settings").properties().forEach(each -> settings.put(each.getKey(), each.getValue().asText()));
    switch (request.get("do").asText()) {
      case "startBroker" -> startBroker(name);
      case "stopBroker" -> brokers.remove(name).shutdown();
      case "createTopic" -> {
        short replicas = (short) request.path("replicas").asInt(1);
        var topic = new NewTopic(name, number, replicas).configs(settings);
        var id = admin().createTopics(List.of(topic)).topicId(name).get();
        // The controller answers before the broker has heard of the topic.
        while (admin().listTopics().listings().get().stream().noneMatch(each -> each.topicId().equals(id))) Thread.sleep(10);
      }
      case "deleteTopic" -> admin().deleteTopics(List.of(name)).all().get();
      case "growTopic" -> admin().createPartitions(Map.of(name, NewPartitions.increaseTo(number))).all().get();
      case "trim" -> admin()
          .deleteRecords(Map.of(new TopicPartition(name, 0), RecordsToDelete.beforeOffset(number))).all().get();
      case "addScramUser" -> {
        for (ScramMechanism each : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
          var user = new UserScramCredentialUpsertion(name, new ScramCredentialInfo(each, 4096), settings.get("password"));
          admin().alterUserScramCredentials(List.of(user)).all().get();
        }
      }
      case "offsets" -> {
        Map<String, Long> offsets = new TreeMap<>();
        admin().listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
            .forEach((partition, offset) -> offsets.put(partition.toString(), offset.offset()));
        return offsets;
      }
      case "members" -> {
        return admin().describeConsumerGroups(List.of(name)).all().get().get(name).members().stream()
            .map(member -> member.assignment().topicPartitions().stream().map(Object::toString).sorted().toList())
            .toList();
      }
      case "send" -> send(name, settings, request);
      case "commit" -> producers.get(name).commitTransaction();
      case "abort" -> producers.get(name).abortTransaction();
      case "startDebezium" -> startDebezium(name, settings);
      case "stopDebezium" -> engines.remove(name).close();
      default -> throw new IllegalArgumentException(request.get("do").asText());
    }
    return null;
  }

  private void startBroker(String file) throws Exception {
    String[] format = {"format", "--config", file, "--cluster-id", "ZmlybiB0ZXN0IGNsdXN0ZQ", "--ignore-formatted"};
    StorageTool.execute(format, System.err);
    KafkaRaftServer broker = new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(file)), Time.SYSTEM);
    broker.startup();
    brokers.put(file, broker);
  }

  private Admin admin() {
    if (admin == null) admin = Admin.create(Map.of("bootstrap.servers", bootstrap));
    return admin;
  }

  private Producer<byte[], byte[]> producer(Map<String, String> settings) {
    Map<String, Object> all = new HashMap<>(settings);
    all.put("bootstrap.servers", bootstrap);
    all.put("retry.backoff.ms", "20");
    // A new partition can refuse the first batch and take the second, after which the first is out of order for good.
    all.put("max.in.flight.requests.per.connection", "1");
    Producer<byte[], byte[]> producer = new KafkaProducer<>(all, new ByteArraySerializer(), new ByteArraySerializer());
    if (settings.containsKey("transactional.id")) producer.initTransactions();
    return producer;
  }

  /** A producer with no name lives for one request. */
  private void send(String name, Map<String, String> settings, JsonNode request) throws Exception {
    Producer<byte[], byte[]> producer = producers.computeIfAbsent(name, unused -> producer(settings));
    if (settings.containsKey("transactional.id")) producer.beginTransaction();
    List<Future<RecordMetadata>> sent = new ArrayList<>();
    for (JsonNode each : request.get("records")) {
      Integer partition = each.has("partition") ? each.get("partition").asInt() : null;
      Long time = each.has("time") ? each.get("time").asLong() : null;
      byte[] key = each.path("key").binaryValue();
      byte[] value = each.path("value").binaryValue();
      sent.add(producer.send(new ProducerRecord<>(request.get("topic").asText(), partition, time, key, value)));
    }
    producer.flush();
    for (Future<RecordMetadata> each : sent) each.get();
    if (name.isEmpty()) producers.remove(name).close();
  }

  /** Does what a Kafka Connect worker does: converts each record, sends it, and only then lets the offset move. */
  private void startDebezium(String name, Map<String, String> settings) throws Exception {
    Converter keys = converter(settings, true);
    Converter values = converter(settings, false);
    Producer<byte[], byte[]> producer = producer(Map.of("metadata.max.age.ms", "500"));
    boolean forgets = settings.containsKey("test.forget.offsets");
    Properties properties = new Properties();
    properties.putAll(settings);
    DebeziumEngine.ChangeConsumer<ChangeEvent<SourceRecord, SourceRecord>> consumer = (events, committer) -> {
      List<Future<RecordMetadata>> sent = new ArrayList<>();
      for (var event : events) {
        SourceRecord record = event.value();
        byte[] key = record.key() == null ? null : keys.fromConnectData(record.topic(), record.keySchema(), record.key());
        byte[] value = values.fromConnectData(record.topic(), record.valueSchema(), record.value());
        sent.add(producer.send(new ProducerRecord<>(record.topic(), record.kafkaPartition(), key, value)));
      }
      producer.flush();
      try {
        for (Future<RecordMetadata> each : sent) each.get();
      } catch (ExecutionException error) {
        throw new IllegalStateException(error);
      }
      if (forgets) return;
      for (var event : events) committer.markProcessed(event);
      committer.markBatchFinished();
    };
    CompletableFuture<Void> started = new CompletableFuture<>();
    var engine = DebeziumEngine.create(Connect.class)
        .using(properties)
        .using((success, message, error) -> {
          if (error != null) error.printStackTrace();
          started.completeExceptionally(new IllegalStateException(message, error));
        })
        .using(new DebeziumEngine.ConnectorCallback() {
          @Override
          public void pollingStarted() {
            started.complete(null);
          }
        })
        .notifying(consumer)
        .build();
    new Thread(engine).start();
    started.get();
    engines.put(name, () -> {
      engine.close();
      producer.close();
    });
  }

  private static Converter converter(Map<String, String> settings, boolean isKey) throws Exception {
    String type = settings.getOrDefault("test.converter", "org.apache.kafka.connect.json.JsonConverter");
    Converter converter = (Converter) Class.forName(type).getConstructor().newInstance();
    converter.configure(settings, isKey);
    return converter;
  }
}
