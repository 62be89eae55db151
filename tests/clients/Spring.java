import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.vault.authentication.*;
import org.springframework.vault.authentication.AppRoleAuthenticationOptions.RoleId;
import org.springframework.vault.authentication.AppRoleAuthenticationOptions.SecretId;
import org.springframework.vault.client.*;
import org.springframework.vault.core.VaultTemplate;
import org.springframework.vault.support.*;

/** Uses Transit through Spring Vault. Arguments: the address, a role id and its secret id. */
public class Spring {
  static void check(boolean holds, String what) {
    if (!holds) {
      throw new AssertionError(what);
    }
  }

  public static void main(String[] arguments) throws Exception {
    var endpoint = VaultEndpoint.from(URI.create(arguments[0]));
    var requests =
        ClientHttpRequestFactoryFactory.create(
            new ClientOptions(), SslConfiguration.unconfigured());
    var rest = VaultClients.createRestTemplate(endpoint, requests);
    var appRole =
        AppRoleAuthenticationOptions.builder()
            .roleId(RoleId.provided(arguments[1]))
            .secretId(SecretId.provided(arguments[2]));
    var jwt = Files.readString(Path.of("jwt"));
    var account = Files.readString(Path.of("account"));
    var kubernetes = KubernetesAuthenticationOptions.builder().role("kubernetes");
    for (var login :
        List.of(
            new JwtAuthentication(
                JwtAuthenticationOptions.builder().role("jwt").jwtSupplier(() -> jwt).build(), rest),
            new KubernetesAuthentication(kubernetes.jwtSupplier(() -> account).build(), rest))) {
      var transit = new VaultTemplate(endpoint, login).opsForTransit();
      check(transit.sign("pay", Plaintext.of("a")).getSignature().startsWith("vault:v1:"), "login");
    }

    var timer = new ThreadPoolTaskScheduler();
    timer.setDaemon(true);
    timer.initialize();
    var session =
        new LifecycleAwareSessionManager(new AppRoleAuthentication(appRole.build(), rest), timer, rest);
    var vault = new VaultTemplate(endpoint, requests, session);
    var transit = vault.opsForTransit();
    var token = session.getSessionToken().getToken();
    check(session.renewToken() && session.getSessionToken().getToken().equals(token), "renewal");
    check(vault.opsForSys().health().isInitialized(), "health");

    transit.createKey("cards");
    var sealed = transit.encrypt("cards", "4111");
    transit.rotate("cards");
    var again = transit.rewrap("cards", sealed);
    check(again.startsWith("vault:v2:") && transit.decrypt("cards", again).equals("4111"), "rewrap");
    var batch = transit.encrypt("cards", List.of(Plaintext.of("a"), Plaintext.of("b")));
    var opened = transit.decrypt("cards", List.of(batch.get(1).get(), Ciphertext.of(sealed)));
    check(opened.get(0).getAsString().equals("b") && opened.get(1).isSuccessful(), "batch");
    var hmac = transit.getHmac("cards", Plaintext.of("a"));
    var claim = VaultSignatureVerificationRequest.builder().plaintext(Plaintext.of("a")).hmac(hmac);
    check(transit.verify("cards", claim.build()).isValid(), "hmac");

    var derived = VaultTransitKeyCreationRequest.builder().derived(true).convergentEncryption(true);
    transit.createKey("index", derived.exportable(true).build());
    var context = VaultTransitContext.fromContext("row".getBytes());
    var indexed = transit.encrypt("index", "a".getBytes(), context);
    check(indexed.equals(transit.encrypt("index", "a".getBytes(), context)), "convergence");
    check(transit.exportKey("index", TransitKeyType.ENCRYPTION_KEY).getKeys().size() == 1, "export");

    transit.createKey("signer", VaultTransitKeyCreationRequest.ofKeyType("ecdsa-p256"));
    var signature = transit.sign("signer", Plaintext.of("a"));
    check(transit.verify("signer", Plaintext.of("a"), signature), "a valid signature");
    check(!transit.verify("signer", Plaintext.of("b"), signature), "an invalid signature");
    var key = transit.getKey("cards");
    check(key.getLatestVersion() == 2 && key.supportsEncryption(), "description");
    transit.configureKey("cards", VaultTransitKeyConfiguration.builder().deletionAllowed(true).build());
    transit.deleteKey("cards");
    check(transit.getKey("cards") == null && transit.getKeys().size() == 3, "deletion");
    session.destroy();
    System.out.print(token);
  }
}
