package placement_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// karpenter asks the running controller whether it would launch a node for a pod. A webhook notes each
// NodeClaim that it tries to create, and refuses it, so that nothing has to be launched or drained.
type karpenter struct {
	*WithT
	t       *testing.T
	claimed sync.Map // by the name of the pod
}

func newKarpenter(t *testing.T) *karpenter {
	k := &karpenter{WithT: NewWithT(t), t: t}
	k.SetDefaultEventuallyTimeout(10 * time.Minute)
	k.SetDefaultEventuallyPollingInterval(time.Second)
	server := httptest.NewTLSServer(k)
	t.Cleanup(server.Close)
	cluster.Create(t, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "placement"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "placement.e2e.nodedrift.io", AdmissionReviewVersions: []string{"v1"},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{"karpenter.sh"}, APIVersions: []string{"v1"}, Resources: []string{"nodeclaims"}},
			}},
		}},
	})
	return k
}

func (k *karpenter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var claim v1.NodeClaim
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &claim) != nil {
		http.Error(w, "not the review of a NodeClaim", http.StatusBadRequest)
		return
	}
	k.claimed.Store(fmt.Sprint("pod-", claim.Spec.Resources.Requests.StorageEphemeral().Value()), true)
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID}
	_ = json.NewEncoder(w).Encode(review)
}

func (k *karpenter) placed(pod *corev1.Pod) bool {
	_, ok := k.claimed.Load(pod.Name)
	return ok
}

// offer replaces the pools, which become those that the API server stored.
func (k *karpenter) offer(pools []*v1.NodePool) {
	ctx, api := k.t.Context(), cluster.Client
	k.Expect(api.DeleteAllOf(ctx, &v1.NodePool{}, client.HasLabels{setKey})).To(Succeed())
	for _, pool := range pools {
		k.Expect(api.Create(ctx, pool)).To(Succeed())
	}
	for _, pool := range pools {
		k.Eventually(func() (bool, error) {
			err := api.Get(ctx, client.ObjectKeyFromObject(pool), pool)
			return pool.DeepCopy().StatusConditions().Root().IsTrue(), err
		}).Should(BeTrue(), "%s is not ready", pool.Name)
	}
}

// try returns once Karpenter has decided on every pod. No two may share a pool.
func (k *karpenter) try(pairs []pair) {
	ctx, api := k.t.Context(), cluster.Client
	for _, p := range pairs {
		k.Expect(api.Create(ctx, p.pod)).To(Succeed())
	}
	k.Eventually(func() error {
		var events corev1.EventList
		if err := api.List(ctx, &events, client.MatchingFields{"reason": "FailedScheduling", "source": "karpenter"}); err != nil {
			return err
		}
		for _, p := range pairs {
			if !k.placed(p.pod) && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.Name == p.pod.Name }) {
				return fmt.Errorf("no word on %s", p.pod.Name)
			}
		}
		return nil
	}).Should(Succeed())
	inDefault := client.InNamespace(metav1.NamespaceDefault)
	k.Expect(api.DeleteAllOf(ctx, &corev1.Pod{}, inDefault, client.HasLabels{setKey})).To(Succeed())
	k.Expect(api.DeleteAllOf(ctx, &corev1.Event{}, inDefault)).To(Succeed())
}
