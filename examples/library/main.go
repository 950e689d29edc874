// Command library embeds nodedrift: it reads a saved cluster with Kubernetes' own decoder, and
// prints each pool's drift.
//
//	go run ./examples/library examples/clusters/kwok/just-applied.json
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: library CLUSTER.json")
	}
	pools, claims, classes := read(os.Args[1])

	report, err := rollup.Summarize(rollup.Input{
		NodePools: pools, NodeClaims: claims, NodeClasses: classes, Now: time.Now(),
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, pool := range report.NodePools {
		fmt.Printf("%s: %d of %d drifted, %s\n", pool.Name, pool.Counts.Drifted, pool.Counts.Total, pool.Phase)
	}
}

// read stands in for a controller's cache.
func read(path string) (pools []*v1.NodePool, claims []*v1.NodeClaim, classes []*unstructured.Unstructured) {
	data, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range decode[struct{ Items []json.RawMessage }](data).Items {
		switch object := decode[unstructured.Unstructured](item); object.GetKind() {
		case "NodePool":
			pools = append(pools, decode[v1.NodePool](item))
		case "NodeClaim":
			claims = append(claims, decode[v1.NodeClaim](item))
		case "EC2NodeClass", "AKSNodeClass", "GCENodeClass", "KWOKNodeClass":
			classes = append(classes, object)
		}
	}
	return pools, claims, classes
}

func decode[T any](data []byte) *T {
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		log.Fatal(err)
	}
	return &value
}
