use crate::Folder;

#[test]
fn openssl_and_warpseal_accept_each_others_signatures() {
    let folder = Folder::with_key();
    for (len, hash) in
        [(0, "sha256"), (1_000_003, "sha256"), (9, "sha224"), (9, "sha384"), (9, "sha512")]
    {
        folder.write("file", vec![len as u8; len]);
        folder.warpseal(&format!("sign --key key.pem file -o ours --hash {hash}")).ok();
        folder.openssl(&format!("dgst -{hash} -verify public.pem -signature ours file"));
        folder.openssl(&format!("dgst -{hash} -sign key.pem -out theirs file"));
        let verify = format!("verify --key public.pem --signature theirs file --hash {hash}");
        assert_eq!(folder.warpseal(&verify).ok(), "valid\n");

        folder.write("file", "something else");
        let ran = folder.warpseal(&verify);
        assert_eq!((ran.code, &*ran.out), (1, "invalid\n"));
    }
}

#[test]
fn formats_digests_and_standard_input() {
    let folder = Folder::with_key();
    folder.write("file", "text");
    folder.openssl("dgst -sha256 -binary -out digest file");
    folder
        .piped("sign --key key.pem - --deterministic --signature-format fixed -o first", "text")
        .ok();
    folder.warpseal("sign --key key.pem digest --hash none --deterministic --signature-format fixed -o second").ok();
    assert!(folder.read("first").len() == 64 && folder.read("first") == folder.read("second"));
    folder.warpseal("verify --key key.pem --signature first file --backend cpu").ok();

    let ran = folder.warpseal("verify --key key.pem --signature first file --signature-format der");
    assert!(ran.code == 1 && ran.out.contains("der format"), "{ran:?}");
    folder.openssl("dgst -sha1 -sign key.pem -out old file");
    folder.warpseal("verify --key key.pem --signature old file --hash SHA-1").ok();
}

#[test]
fn wrong_usage_is_named_and_loses_nothing() {
    let folder = Folder::with_key();
    folder.write("file", "text");
    folder.write("old", "kept");
    for (arguments, cause) in [
        ("sign --key public.pem file -o old", "public key"),
        ("sign --key key.pem absent -o old", "cannot read absent"),
        ("sign --key key.pem . -o old", "folder"),
        ("sign --key key.pem file -o old --hash sha1", "only to verify"),
        ("sign --key key.pem file -o file", "would replace"),
        ("sign --key key.pem file -o key.pem", "would replace"),
        ("sign --key key.pem file -o absent/signature", "cannot write"),
        ("verify --key key.pem --signature absent file", "cannot read absent"),
    ] {
        folder.warpseal(arguments).refused(cause);
    }
    folder.piped("sign --key - - -o old", folder.read("key.pem")).refused("only one file");
    assert_eq!((folder.text("old"), folder.text("file")), ("kept".into(), "text".into()));
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 4);
}
