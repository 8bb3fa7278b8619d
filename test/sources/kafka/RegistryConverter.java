import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.*;
import java.net.URI;
import java.net.http.*;
import java.util.*;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.storage.Converter;

/** Apicurio's mapping of Connect's data to Avro and Apache Avro's encoder, behind Confluent's framing and API. */
public class RegistryConverter implements Converter {
  private static final ObjectMapper JSON = new ObjectMapper();
  private final AvroData data = new AvroData(100);
  private final Map<org.apache.avro.Schema, Integer> ids = new HashMap<>();
  private String registry;
  private String suffix;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    registry = (String) settings.get("schema.registry.url");
    suffix = isKey ? "-key" : "-value";
  }

  @Override
  public byte[] fromConnectData(String topic, Schema schema, Object value) {
    if (value == null) return null;
    try {
      org.apache.avro.Schema avro = data.fromConnectSchema(schema);
      if (!ids.containsKey(avro)) ids.put(avro, register(topic + suffix, avro));
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      bytes.write(0);
      new DataOutputStream(bytes).writeInt(ids.get(avro));
      var encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
      new GenericDatumWriter<>(avro).write(data.fromConnectData(schema, value), encoder);
      return bytes.toByteArray();
    } catch (IOException | InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  private int register(String subject, org.apache.avro.Schema schema) throws IOException, InterruptedException {
    var body = HttpRequest.BodyPublishers.ofString(JSON.writeValueAsString(Map.of("schema", schema.toString())));
    var request = HttpRequest.newBuilder(URI.create(registry + "/subjects/" + subject + "/versions")).POST(body).build();
    var client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    return JSON.readTree(client.send(request, HttpResponse.BodyHandlers.ofString()).body()).get("id").asInt();
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] value) {
    throw new UnsupportedOperationException("It only writes");
  }
}
