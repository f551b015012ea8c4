//go:build unix

package etcd_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A server is an etcd of one or more members, and a client that may do anything there.
type server struct {
	*clientv3.Client
	t       *testing.T
	addr    string // of the first member
	members []*member
	access  clientv3.Config // for the job
}

type member struct {
	t    *testing.T
	args []string
	cmd  *exec.Cmd
}

// A setup says what a server has beyond the defaults.
type setup struct {
	members int
	// secured asks for TLS, and gives the job a password that opens only its own keys.
	secured bool
	flags   []string
}

func startEtcd(t *testing.T) *server { return start(t, setup{members: 1}) }

func start(t *testing.T, with setup) *server {
	if _, err := exec.LookPath("etcd"); err != nil {
		testenv.Missing(t, "etcd")
	}
	t.Parallel()
	s, scheme := &server{t: t, access: clientv3.Config{Logger: zap.NewNop()}}, "http://"
	var addrs, peers []string
	for i := range with.members {
		addrs, peers = append(addrs, ct.FreeAddr(t)), append(peers, fmt.Sprintf("m%d=http://%s", i, ct.FreeAddr(t)))
	}
	if with.members == 1 {
		with.flags = append(with.flags, "--heartbeat-interval=20", "--election-timeout=200")
	}
	if with.secured {
		certificate, key, roots := certify(t, addrs)
		scheme, s.access.TLS = "https://", &tls.Config{RootCAs: roots}
		with.flags = append(with.flags, "--cert-file="+certificate, "--key-file="+key, "--bcrypt-cost=4")
	}
	for i, addr := range addrs {
		name, peer, _ := strings.Cut(peers[i], "=")
		m := &member{t: t, args: append([]string{
			"--name=" + name, "--data-dir=" + t.TempDir(), "--listen-client-urls=" + scheme + addr, "--advertise-client-urls=" + scheme + addr,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=" + strings.Join(peers, ","),
		}, with.flags...)}
		m.start()
		t.Cleanup(m.kill)
		s.members = append(s.members, m)
	}
	s.addr, s.access.Endpoints = addrs[0], addrs
	s.Client = s.dial(s.access)
	s.keys()
	if with.secured {
		s.requirePasswords()
	}
	return s
}

func (m *member) start() {
	m.cmd = exec.Command("etcd", m.args...)
	must(m.t, m.cmd.Start())
}

func (m *member) kill() {
	m.cmd.Process.Kill()
	m.cmd.Wait()
}

func (m *member) freeze() (thaw func()) {
	must(m.t, m.cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(m.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(m.t, err)
	return func() { must(m.t, m.cmd.Process.Signal(syscall.SIGCONT)) }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *server) dial(cfg clientv3.Config) *clientv3.Client {
	client, err := clientv3.New(cfg)
	must(s.t, err)
	s.t.Cleanup(func() { client.Close() })
	return client
}

// certify makes a certificate that signs itself.
func certify(t *testing.T, addrs []string) (certificateFile, keyFile string, roots *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	for _, addr := range addrs {
		host, _, _ := net.SplitHostPort(addr)
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(host))
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certificate, roots = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return writeFile(t, certificate), writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), roots
}

func writeFile(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, content, 0o600))
	return name
}

func (s *server) requirePasswords() {
	ctx, password := ct.Context(s.t), rand.Text()
	check := func(_ any, err error) { must(s.t, err) }
	for _, name := range []string{"root", "job"} {
		check(s.UserAdd(ctx, name, password))
		check(s.RoleAdd(ctx, name))
		check(s.UserGrantRole(ctx, name, name))
	}
	check(s.RoleGrantPermission(ctx, "job", jobPrefix, clientv3.GetPrefixRangeEnd(jobPrefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	check(s.AuthEnable(ctx))
	s.access.Username, s.access.Password = "root", password
	s.Client = s.dial(s.access)
	s.access.Username = "job"
}

func (s *server) keys() int64 {
	got, err := s.Get(ct.Context(s.t), "/troupe/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	must(s.t, err)
	return got.Count
}

func (s *server) configs(size int, limit time.Duration) []cluster.Config {
	return ct.Configs(s.t, size, func(c *cluster.Config) {
		c.Addr, c.Keeper, c.HeartbeatLimit = s.addr, etcd.Keeper(s.Client, jobName), limit
	})
}
