package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// component names us as a field manager, as the source of Events and in the lease. The default field
// manager is the binary's name, and Flux removes the fields of any whose name starts with "kubectl".
const component = "nodedrift"

func run(ctx context.Context, config *rest.Config, o options, stdout, stderr io.Writer) error {
	log := logr.FromSlogHandler(slog.NewJSONHandler(stderr, nil))
	ctrllog.SetLogger(log)
	klog.SetLogger(log)
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, log))
	defer cancel()

	// The heap is nearly all stores, which change slowly. Letting it double between collections buys little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}

	config = rest.CopyConfig(config)
	// A timeout would cut watches short. The few workers, each with one request in flight, are the rate limit.
	config.Timeout, config.QPS = 0, -1
	api, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		Logger:                 log,
		Metrics:                metricsserver.Options{BindAddress: cmp.Or(o.metricsAddress, "0")},
		HealthProbeBindAddress: o.probeAddress,

		LeaderElection: o.leaderElect, LeaderElectionID: component, LeaderElectionNamespace: o.namespace,
		LeaderElectionReleaseOnCancel: true,
		// Long enough to outlast a restart of the API server.
		LeaseDuration: new(40 * time.Second), RenewDeadline: new(30 * time.Second), RetryPeriod: new(4 * time.Second),
	})
	if err != nil {
		return err
	}

	c := newCluster(ctx, api, o)
	if err := c.checkAccess(ctx); err != nil {
		return err
	}
	if err := addQueues(mgr, c, writer{api}, o, stdout); err != nil {
		return err
	}
	ready := func(*http.Request) error {
		if !c.synced() {
			return errors.New("still reading the cluster")
		}
		return nil
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("stores", ready)); err != nil {
		return err
	}
	c.start(ctx)
	if err := mgr.Start(ctx); err != nil {
		return fmt.Errorf("the controller stopped: %w", err)
	}
	return nil
}

// addQueues always evaluates pools, since the metrics and the Events need that too.
func addQueues(mgr manager.Manager, c *cluster, w writer, o options, stdout io.Writer) error {
	results, news := newEvaluations(), newAnnouncer(w.api)
	pools := &poolReconciler{cluster: c, writer: w, options: o, results: results, news: news}
	terminations := newTerminationReconciler(c, w, o, results, news)
	errs := []error{pools.addTo(mgr), terminations.addTo(mgr), metrics.Registry.Register(newCollector(results))}
	if o.conditions {
		classes := &classReconciler{cluster: c, writer: w, options: o, results: results, queue: &pools.classQueue}
		errs = append(errs, classes.addTo(mgr))
	}
	if o.snapshots {
		errs = append(errs, news.addTo(mgr, c), newSnapshotReconciler(c, w, o, stdout).addTo(mgr))
	}
	if o.usesConfigMaps() {
		errs = append(errs, (&sweeper{cluster: c, writer: w, retention: o.retention}).addTo(mgr))
	}
	return errors.Join(errs...)
}
