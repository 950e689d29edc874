package synthetic_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/snapshot"
)

func TestExistingClaimsAndRetention(t *testing.T) {
	a := newAWS(t, "existing")
	outdated := a.launch(a.create("outdated"))
	a.patch(a.class, func() { a.class.Spec.Tags["team"] = "blue" })
	a.hashClass()
	a.readyClass()
	claim := a.launch(a.create("current"))
	first := deployed.Start(t, cluster, "--snapshot-retention=8s")

	text, _ := a.snapshotOf(claim)
	var record snapshot.Record
	a.Expect(json.Unmarshal([]byte(text), &record)).To(Succeed())
	a.Expect(record.AtLaunch).To(BeFalse())
	a.Expect(deployed.Read(cluster, outdated)()).NotTo(deployed.HaveAnnotation(snapshot.RecordAnnotation, Not(BeEmpty())))

	t.Log("A snapshot that is in use comes back.")
	ours := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: deployed.Name, Name: strings.TrimPrefix(record.ConfigMap, deployed.Name+"/")}}
	read := deployed.Read(cluster, ours.DeepCopy())
	a.Expect(cluster.Client.Delete(t.Context(), ours)).To(Succeed())
	a.Eventually(func() error { return cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(ours), ours) }).Should(Succeed())
	backup := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: deployed.Name, Name: "backup", Labels: ours.Labels, Annotations: ours.Annotations}, Data: ours.Data,
	}
	cluster.Create(t, backup)
	a.Consistently(read, 3*time.Second).ShouldNot(deployed.HaveAnnotation("nodedrift.io/unused-since", Not(BeEmpty())))

	t.Log("The time without a claim is counted across a restart.")
	a.Expect(cluster.Client.Delete(t.Context(), claim)).To(Succeed())
	a.Eventually(read).Should(deployed.HaveAnnotation("nodedrift.io/unused-since", Not(BeEmpty())))
	first.Kill()
	seen, err := read()
	a.Expect(err).NotTo(HaveOccurred())
	since := seen.Annotations["nodedrift.io/unused-since"]
	second := deployed.Start(t, cluster, "--snapshot-retention=8s")
	a.Eventually(second.Stderr).Should(ContainSubstring(`"configMap":%q,"unusedSince":%q`, ours.Name, since))
	a.Expect(time.Parse(time.RFC3339, since)).To(BeTemporally("<", time.Now().Add(-8*time.Second)))
	a.Expect(read()).Error().To(MatchError(ContainSubstring("not found")))
	a.Expect(deployed.Read(cluster, backup)()).To(HaveField("ResourceVersion", backup.ResourceVersion))
}

func TestSnapshotsInTheLog(t *testing.T) {
	c := deployed.Start(t, cluster, "--snapshot-store=log")
	a := newAWS(t, "logged")
	claim := a.launch(a.create("a"))
	record, _ := a.snapshotOf(claim)

	line, _, _ := strings.Cut(c.Stdout(), "\n")
	logged, err := snapshot.FromLog([]byte(line))
	a.Expect(err).NotTo(HaveOccurred())
	a.Expect(logged.NodeClaim).To(Equal(claim.Name))
	a.Expect(logged.Snapshot.NodeClass.Spec).To(HaveKeyWithValue("role", "nodes"))
	a.Expect(record).To(ContainSubstring(logged.Record.Digest))
	a.Expect(line).NotTo(ContainSubstring("synthetic-secret"))
}
