import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.Security;
import java.security.Signature;

/** Signs a file through SunPKCS11. Arguments: configuration, key, algorithm, input and output. */
public class Sign {
  public static void main(String[] arguments) throws Exception {
    var provider = Security.getProvider("SunPKCS11").configure(arguments[0]);
    var store = KeyStore.getInstance("PKCS11", provider);
    store.load(null, System.getenv("WARPSEAL_TOKEN").toCharArray());
    var signer = Signature.getInstance(arguments[2], provider);
    signer.initSign((PrivateKey) store.getKey(arguments[1], null));
    signer.update(Files.readAllBytes(Path.of(arguments[3])));
    Files.write(Path.of(arguments[4]), signer.sign());
  }
}
