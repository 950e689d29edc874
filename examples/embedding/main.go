// Command embedding is a small controller that embeds the library. It logs the drift of each NodePool
// whenever the pool or one of its claims changes, and writes nothing to the cluster.
//
//	go run ./examples/embedding --kubeconfig ~/.kube/config
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	// Karpenter makes the pool an owner of its claims, but not their controller.
	err = ctrl.NewControllerManagedBy(mgr).For(&v1.NodePool{}).Owns(&v1.NodeClaim{}, builder.MatchEveryOwner).Complete(reporter{mgr.GetClient()})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

type reporter struct{ client.Client }

func (r reporter) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	pool := &v1.NodePool{}
	if err := r.Get(ctx, request.NamespacedName, pool); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	in, err := r.read(ctx, pool)
	if err != nil {
		return ctrl.Result{}, err
	}
	report, err := rollup.Summarize(in)
	if err != nil {
		return ctrl.Result{}, err
	}

	condition := report.NodePools[0].Condition(rollup.ConditionOptions{Now: in.Now})
	slog.Info(condition.Message, "nodePool", pool.Name, "reason", condition.Reason)
	for _, claim := range report.NodeClaims {
		for _, change := range claim.Changes {
			slog.Info("changed", "nodeClaim", claim.Name, "path", change.Path, "from", change.From, "to", change.To)
		}
	}
	// The class is not watched, so look again.
	return ctrl.Result{RequeueAfter: time.Minute}, nil
}

// read gathers what verdicts need. Add Nodes, Pods, PodDisruptionBudgets and Events to get blockers too.
func (r reporter) read(ctx context.Context, pool *v1.NodePool) (rollup.Input, error) {
	in := rollup.Input{NodePools: []*v1.NodePool{pool}, Now: time.Now()}
	var claims v1.NodeClaimList
	if err := r.List(ctx, &claims, client.MatchingLabels{v1.NodePoolLabelKey: pool.Name}); err != nil {
		return in, err
	}
	for i := range claims.Items {
		in.NodeClaims = append(in.NodeClaims, &claims.Items[i])
	}

	// An unstructured class works on every cloud, and links no cloud's SDK.
	ref := pool.Spec.Template.Spec.NodeClassRef
	mapping, err := r.RESTMapper().RESTMapping(ref.GroupKind())
	if err != nil {
		return in, err
	}
	class := &unstructured.Unstructured{}
	class.SetGroupVersionKind(mapping.GroupVersionKind)
	if err = r.Get(ctx, client.ObjectKey{Name: ref.Name}, class); err == nil {
		in.NodeClasses = append(in.NodeClasses, class)
	}
	return in, client.IgnoreNotFound(err)
}
