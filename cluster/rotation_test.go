package cluster_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
)

// sumOverNewConnections regroups, since each generation connects afresh.
func sumOverNewConnections(t *testing.T, nodes []*cluster.Node) {
	t.Helper()
	ctx := ct.Context(t)
	ct.All(t, len(nodes), func(i int) error {
		r, err := nodes[i].Regroup(ctx)
		if err != nil {
			return err
		}
		return ct.CheckSum(ctx, r)
	})
}

func TestAJobGoesOnThroughARotationOfItsSecret(t *testing.T) {
	for name, plaintext := range map[string]bool{"TLS": false, "plaintext": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, old, next := ct.Context(t), rand.Text(), rand.Text()
			configs := ct.Configs(t, 3, func(c *cluster.Config) {
				c.Secret, c.SecretFile, c.Plaintext, c.Transport = "", ct.SecretFile(t, old), plaintext, cluster.TransportTCP
			})
			configs[0].Size, configs[1].Size = 2, 2
			nodes := ct.Join(t, configs[:2])
			for _, secrets := range [][]string{{old, next}, {next, old}, {next}} {
				for _, c := range configs[:2] {
					ct.WriteSecrets(t, c.SecretFile, secrets...)
					sumOverNewConnections(t, nodes)
				}
			}

			engine := ct.Engine(t)
			if _, err := cluster.Join(ctx, engine, configs[2]); !errors.Is(err, troupe.ErrInvalidArgument) || !strings.Contains(err.Error(), "wrong secret") {
				t.Errorf("the dropped secret gives %v", err)
			}
			configs[2].Secret, configs[2].SecretFile = next, ""
			ct.All(t, 3, func(i int) (err error) {
				var n *cluster.Node
				if i == 2 {
					n, err = cluster.Join(ctx, engine, configs[i])
				} else if _, err = ct.AwaitNewcomers(ctx, nodes[i]); err == nil {
					n = nodes[i]
					_, err = n.Regroup(ctx)
				}
				if err != nil {
					return err
				}
				return ct.CheckSum(ctx, n.Rank())
			})
		})
	}
}

// An issuer keeps a root, and a certificate from it, in the files of a folder.
type issuer struct {
	*testing.T
	dir  string
	root *x509.Certificate
	key  ed25519.PrivateKey
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{T: t, dir: t.TempDir(), root: &x509.Certificate{
		SerialNumber: big.NewInt(100), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}}
	_, i.key, _ = ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, i.root, i.root, i.key.Public(), i.key)
	i.save("ca.crt", "CERTIFICATE", der, err)
	return i
}

func (i *issuer) path(name string) string { return filepath.Join(i.dir, name) }

func (i *issuer) save(name, kind string, der []byte, err error) {
	if err = errors.Join(err, os.WriteFile(i.path(name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)); err != nil {
		i.Fatal(err)
	}
}

// issue calls halfway when it has replaced the certificate, but not yet the key.
func (i *issuer) issue(serial int64, halfway func()) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: i.root.NotAfter, DNSNames: []string{"job.test"}}
	der, err := x509.CreateCertificate(rand.Reader, template, i.root, public, i.key)
	i.save("tls.crt", "CERTIFICATE", der, err)
	halfway()
	der, err = x509.MarshalPKCS8PrivateKey(private)
	i.save("tls.key", "PRIVATE KEY", der, err)
}

func TestACertificateIsReplacedWhileTheJobRuns(t *testing.T) {
	t.Parallel()
	ca := newIssuer(t)
	ca.issue(1, func() {})
	var seen [2]sync.Map // by each process: the serial numbers of its peer
	nodes := ct.Join(t, ct.Configs(t, 2, func(c *cluster.Config) {
		certificates, err := reloadingTLS(ca.path("tls.crt"), ca.path("tls.key"), ca.path("ca.crt"))
		if err != nil {
			t.Fatal(err)
		}
		serials := &seen[c.Rank]
		certificates.ServerName = "job.test"
		certificates.VerifyConnection = func(state tls.ConnectionState) error {
			serials.Store(state.PeerCertificates[0].SerialNumber.Int64(), true)
			return nil
		}
		c.Secret, c.TLS, c.Transport = "", certificates, cluster.TransportTCP
	}))
	ca.issue(2, func() { sumOverNewConnections(t, nodes) })
	sumOverNewConnections(t, nodes)
	for i := range seen {
		for serial := range int64(2) {
			if _, ok := seen[i].Load(serial + 1); !ok {
				t.Errorf("process %d never saw certificate %d", i, serial+1)
			}
		}
	}
}

func TestASecretIsTheSameWithWhatAFileLeavesAroundIt(t *testing.T) {
	configs := ct.Configs(t, 4, nil)
	configs[1].Secret += "\n"
	configs[2].Secret = "\ufeff" + configs[2].Secret + " \r\n"
	configs[3].SecretFile = filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(configs[3].SecretFile, []byte(configs[3].Secret+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	configs[3].Secret = ""
	sum(t, ct.Join(t, configs)...)
}
