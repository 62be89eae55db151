// Makes, uses and deletes a key and its certificate through crypto11. The arguments are the module
// and the step, and the key is named "go".
package main

import (
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"log"
	"math/big"
	"os"

	"github.com/ThalesIgnite/crypto11"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func main() {
	config := crypto11.Config{Path: os.Args[1], TokenLabel: "all", Pin: os.Getenv("WARPSEAL_TOKEN")}
	token := must(crypto11.Configure(&config))
	defer token.Close()
	id, label := []byte{7}, []byte("go")
	switch os.Args[2] {
	case "make":
		key := must(token.GenerateECDSAKeyPairWithLabel(id, label, elliptic.P256()))
		// Without dates, it is valid from the year 1.
		facts := &x509.Certificate{SerialNumber: big.NewInt(5), Subject: pkix.Name{CommonName: "go"}}
		der := must(x509.CreateCertificate(rand.Reader, facts, facts, key.Public(), key))
		check(token.ImportCertificateWithLabel(id, label, must(x509.ParseCertificate(der))))
		os.Stdout.WriteString(must(token.FindCertificate(nil, nil, big.NewInt(5))).NotBefore.String())
	case "delete-certificate":
		check(token.DeleteCertificate(id, nil, nil))
	case "delete":
		check(must(token.FindKeyPair(id, nil)).Delete())
	}
}
