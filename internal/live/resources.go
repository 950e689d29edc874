package live

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/nodedrift/nodedrift/rollup"
	"github.com/nodedrift/nodedrift/snapshot"
)

var (
	nodePools  = resourceOf(kindNamed("NodePool"), rollup.Selection{})
	nodeClaims = resourceOf(kindNamed("NodeClaim"), rollup.Selection{})
	nodes      = resourceOf(kindNamed("Node"), rollup.Selection{})
	pods       = resourceOf(kindNamed("Pod"), rollup.Selection{})
)

func kindNamed(kind string) rollup.Kind {
	kinds := rollup.Reads()
	return kinds[slices.IndexFunc(kinds, func(k rollup.Kind) bool { return k.Kind == kind })]
}

func resourceOf(k rollup.Kind, selection rollup.Selection) resource {
	r := resource{kind: k.Kind, name: k.Resource, path: "/api/v1", fields: selection.Fields, labels: selection.Labels, optional: !k.Required}
	if k.Group != "" {
		r.name, r.path = k.Resource+"."+k.Group, "/apis/"+k.GroupVersion().String()
	}
	if selection.Namespace != "" {
		r.path += "/namespaces/" + selection.Namespace
	}
	r.path += "/" + k.Resource
	if k.Kind == "Event" && k.Group == "" {
		if selection.History {
			r.name += " in " + cmp.Or(selection.Namespace, "all namespaces")
		}
		k.Group, selection.Fields = "events.k8s.io", strings.Replace(selection.Fields, "involvedObject.", "regarding.", 1)
		r.instead = new(resourceOf(k, selection))
	}
	return r
}

// eventsAbout reads the default namespace, where Events about Nodes and NodeClaims land.
func eventsAbout(name string) resource {
	return resourceOf(kindNamed("Event"), rollup.Selection{Namespace: "default", Fields: fields.OneTermEqualSelector("involvedObject.name", name).String()})
}

// scope says how much of a cluster to list. The zero value is what a Report or Plan depends on.
type scope struct {
	// past adds what tells only of the past, and onlyPast leaves out what tells nothing of it.
	past, onlyPast bool
	// podNamespace narrows the Events about pods.
	podNamespace string
}

// clusterResources are all but the pools, the classes and the ConfigMaps, which show the way to each other.
func clusterResources(sc scope) (resources []resource) {
	for _, k := range rollup.Reads() {
		if k.Kind == nodePools.kind || k.Kind == "ConfigMap" || sc.onlyPast && !slices.Contains([]string{nodeClaims.kind, nodes.kind, "Event"}, k.Kind) {
			continue
		}
		for _, selection := range k.Selections {
			if selection.History {
				selection.Namespace = sc.podNamespace
			}
			if sc.past || !selection.History {
				resources = append(resources, resourceOf(k, selection))
			}
		}
	}
	return resources
}

// configMapResources reads snapshots in the namespaces that claims refer to. It looks for history in all
// namespaces, and without that right in the first of those, or of the usual one, that it may read.
func configMapResources(namespaces []string, sc scope) (resources []resource) {
	k := kindNamed("ConfigMap")
	in := func(namespace string, selection rollup.Selection) resource {
		selection.Namespace = namespace
		r := resourceOf(k, selection)
		r.name += " in " + cmp.Or(namespace, "all namespaces")
		return r
	}
	for _, selection := range k.Selections {
		if selection.Labels == snapshot.ConfigMapLabel {
			for _, namespace := range namespaces {
				resources = append(resources, in(namespace, selection))
			}
		} else if sc.past || !selection.History {
			r := in("nodedrift", selection)
			for _, namespace := range append(slices.Clone(namespaces), "") {
				next := r
				r = in(namespace, selection)
				r.instead = &next
			}
			r.quiet = !sc.onlyPast
			resources = append(resources, r)
		}
	}
	return resources
}
