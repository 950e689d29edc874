package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const apiServer = "kube-apiserver"

// RestartAPIServer kills the API server and returns when a new one is ready on the same port, with the
// same data and credentials. Every watch breaks. Not for parallel tests.
func (s *Stack) RestartAPIServer(t testing.TB) {
	t.Helper()
	c := s.component(t, apiServer)
	c.kill()
	must(t, s.launch(c))
	must(t, s.await("the API server", s.checkReady))
}

func (s *Stack) component(t testing.TB, name string) *component {
	t.Helper()
	for _, c := range s.components {
		if c.name == name {
			return c
		}
	}
	t.Fatalf("this stack runs no %s: see stack.Options", name)
	return nil
}

func (s *Stack) startEtcd() (url string, err error) {
	clientPort, clientErr := freePort()
	peerPort, peerErr := freePort()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return "", err
	}
	url, peerURL := "http://"+loopback(clientPort), "http://"+loopback(peerPort)
	return url, s.startComponent("etcd",
		"--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
}

func (s *Stack) startAPIServer() error {
	etcdURL, err := s.startEtcd()
	if err != nil {
		return err
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	s.Kubeconfig = filepath.Join(s.dir, "admin.kubeconfig")
	s.Config = &rest.Config{
		Host:            "https://" + loopback(port),
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(s.dir, "certs", "apiserver.crt")},
		QPS:             -1,
	}
	if err := errors.Join(
		os.WriteFile(filepath.Join(s.dir, "signing.key"), signingKey, 0o600),
		os.WriteFile(filepath.Join(s.dir, "tokens.csv"), []byte(s.Config.BearerToken+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(filepath.Join(s.dir, "audit-policy.yaml"), []byte(auditPolicy), 0o600),
		s.writeKubeconfig(s.Kubeconfig, s.Config.BearerToken),
	); err != nil {
		return err
	}
	if err := s.startComponent(apiServer,
		"--etcd-servers="+etcdURL, "--cert-dir=certs",
		"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port),
		// A loopback address may be advertised only when no Endpoints are written for it.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range="+serviceCIDR,
		"--authorization-mode=RBAC", "--token-auth-file=tokens.csv",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key",
		"--audit-policy-file=audit-policy.yaml", "--audit-log-path="+s.auditLog(),
		// Simulated pods need no account, and no controller here makes the default one.
		"--disable-admission-plugins=ServiceAccount",
		// This etcd cannot serve streaming lists. When they are refused, clients list in the usual way.
		"--feature-gates=WatchList=false",
		"--enable-priority-and-fairness=false", "--profiling=false",
	); err != nil {
		return err
	}
	if err := s.await("the API server", s.checkReady); err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	s.Client, err = client.NewWithWatch(s.Config, client.Options{})
	return err
}

func (s *Stack) checkReady() error {
	// The client is made anew because the server writes the certificate as it starts.
	c, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return err
	}
	if err := c.RESTClient().Get().AbsPath("/readyz").Timeout(10 * time.Second).Do(context.Background()).Error(); err != nil {
		return fmt.Errorf("/readyz: %w", err)
	}
	return nil
}

func (s *Stack) writeKubeconfig(path, token string) error {
	const name = "e2e"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.Config.Host, CertificateAuthority: s.Config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
