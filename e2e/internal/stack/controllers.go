package stack

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"syscall"
	"testing"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	kwokv1alpha1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	karpenterapis "sigs.k8s.io/karpenter/pkg/apis"
)

const karpenter = "karpenter"

// DefaultNodeClass names the KWOKNodeClass that every stack has.
const DefaultNodeClass = "default"

// PauseKarpenter freezes Karpenter's process until resume is called or the test ends, which holds the
// cluster in the moment after an apply. Not for parallel tests.
func (s *Stack) PauseKarpenter(t testing.TB) (resume func()) {
	t.Helper()
	process := s.component(t, karpenter).cmd.Process
	must(t, process.Signal(syscall.SIGSTOP))
	resume = func() { must(t, process.Signal(syscall.SIGCONT)) }
	t.Cleanup(resume)
	return resume
}

func (s *Stack) installCRDs() error {
	crds := bytes.Join([][]byte{
		karpenterapis.NodePoolCRD, karpenterapis.NodeClaimCRD, karpenterapis.NodeOverlayCRD,
		kwokapis.KWOKNodeClassCRD, awsapis.EC2NodeClassCRD,
	}, []byte("\n---\n"))
	if _, err := s.kubectl(string(crds), "create", "--validate=false", "--filename=-"); err != nil {
		return err
	}
	if err := s.await("the CRDs", func() error {
		_, err := s.kubectl("", "get", "nodepools,nodeclaims,nodeoverlays,kwoknodeclasses,ec2nodeclasses")
		return err
	}); err != nil {
		return err
	}
	return s.Client.Create(context.Background(), &kwokv1alpha1.KWOKNodeClass{ObjectMeta: metav1.ObjectMeta{Name: DefaultNodeClass}})
}

// startControllers does not wait for them: whatever a test asks of them, it has to wait for anyway.
func (s *Stack) startControllers(opts Options) error {
	kubeconfig := "--kubeconfig=" + s.Kubeconfig
	kwokArgs := []string{kubeconfig, "--manage-all-nodes", "--node-lease-duration-seconds=0"}
	for _, stage := range []string{"node-initialize", "node-heartbeat", "pod-ready", "pod-delete"} {
		path, err := s.writeStage(stage)
		if err != nil {
			return err
		}
		kwokArgs = append(kwokArgs, "--config="+path)
	}
	return errors.Join(
		s.startComponent("kube-controller-manager", kubeconfig, "--secure-port=0", "--leader-elect=false",
			// Without nodelifecycle, nodes keep their not-ready taint.
			"--controllers=deployment,replicaset,daemonset,disruption,garbagecollector,podgc,namespace,nodelifecycle",
			"--node-monitor-period=1s", "--node-monitor-grace-period=24h", "--node-startup-grace-period=24h",
			"--kube-api-qps=200", "--kube-api-burst=400"),
		s.startComponent("kube-scheduler", kubeconfig, "--secure-port=0", "--leader-elect=false"),
		s.startComponent("kwok", kwokArgs...),
		// These two ports are the only ones beyond loopback: Karpenter binds its metrics and its probes to
		// every interface, and has no option for the address or to turn them off. Both are read-only.
		// Port 0 lets the kernel choose. Its ten seconds between disruption passes are not an option either.
		s.startComponent(karpenter, "--metrics-port=0", "--health-probe-port=0", "--disable-leader-election=true",
			"--feature-gates=StaticCapacity="+strconv.FormatBool(opts.StaticCapacity),
			"--batch-idle-duration=200ms", "--batch-max-duration=1s", "--kube-client-qps=1000", "--kube-client-burst=2000"),
	)
}
