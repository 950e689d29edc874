package synthetic_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/history"
)

// BenchmarkFullHistory reports the peak resident memory of a controller that takes over the record of
// a week with 5,000 terminations a day, each of 30 pods, and writes to it.
func BenchmarkFullHistory(b *testing.B) {
	const perDay, perWrite = 5000, 40
	g := deployed.Gomega(b)
	deployed.Install(b, cluster)
	recorder, stored := history.Recorder{Namespace: deployed.Name}, map[string]*corev1.ConfigMap{}
	for n := -7 * perDay; n < 0; n++ {
		now := time.Now().Add(time.Duration(n)*24*time.Hour/perDay - time.Hour/2)
		claim := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "web-" + rand.String(5)}, Status: v1.NodeClaimStatus{NodeName: rand.String(17)}}
		for range 30 {
			name := fmt.Sprintf("service-%d-7dfb99448b-%s", rand.Intn(300), rand.String(5))
			recorder.Notice(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: corev1.PodSpec{NodeName: claim.Status.NodeName}}, true, now)
		}
		recorder.Notice(claim, true, now)
		if n%perWrite == 0 {
			g.Expect(recorder.Next(history.Input{Now: now}, nil, func(w history.Write) error {
				if stored[w.ConfigMap.Name] = w.ConfigMap; w.Delete {
					delete(stored, w.ConfigMap.Name)
				}
				return nil
			})).To(Succeed())
		}
	}
	bytes := 0
	for _, c := range stored {
		bytes += c.Size()
		cluster.Create(b, c)
	}
	for b.Loop() {
		started := time.Now()
		c := deployed.Start(b, cluster)
		g.Eventually(func() int { return len(deployed.Writes(b, cluster, started)) }).ShouldNot(BeZero())
		b.ReportMetric(peakMiB(b), "peak-MiB")
		b.ReportMetric(float64(bytes)/(1<<20), "stored-MiB")
		c.Kill()
	}
}
