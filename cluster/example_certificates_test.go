package cluster_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log"
	"os"
	"sync/atomic"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
)

// reloadingTLS reads the certificate and its key again for each new connection. While
// they cannot be read or do not match, as when only one has been replaced, it uses the last pair.
func reloadingTLS(certFile, keyFile, rootsFile string) (*tls.Config, error) {
	pem, err := os.ReadFile(rootsFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("no certificate in " + rootsFile)
	}
	var last atomic.Pointer[tls.Certificate]
	load := func() (*tls.Certificate, error) {
		if pair, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
			last.Store(&pair)
		} else if last.Load() == nil {
			return nil, err
		}
		return last.Load(), nil
	}
	_, err = load()
	return &tls.Config{
		RootCAs:              roots,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return load() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return load() },
	}, err
}

// The certificate in /etc/job can be replaced while the job runs.
func ExampleConfig_reloadCertificates() {
	certificates, err := reloadingTLS("/etc/job/tls.crt", "/etc/job/tls.key", "/etc/job/ca.crt")
	if err != nil {
		log.Fatal(err)
	}
	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	node, err := cluster.Join(context.Background(), eng, cluster.Config{Rank: 0, Size: 2, Addr: "node0.example.com:7070", TLS: certificates})
	if err != nil {
		log.Print(err)
		return
	}
	defer node.Close()
}
