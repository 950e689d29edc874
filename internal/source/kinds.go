package source

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/provider"
)

const (
	karpenterGroup   = "karpenter.sh"
	karpenterVersion = karpenterGroup + "/v1"
	eventsGroup      = "events.k8s.io"

	kindNodePool  = "NodePool"
	kindNodeClaim = "NodeClaim"
	kindNodeClass = "NodeClass"
	kindNode      = "Node"
	kindPod       = "Pod"
	kindPDB       = "PodDisruptionBudget"
	kindEvent     = "Event"
	kindConfigMap = "ConfigMap"
)

func (t typeMeta) groupKind() schema.GroupKind {
	group, _, ok := strings.Cut(t.apiVersion, "/")
	if !ok {
		group = ""
	}
	return schema.GroupKind{Group: group, Kind: t.kind}
}

// isKnown reports whether gk is read by a decoder of its own.
func isKnown(gk schema.GroupKind) bool {
	group, read := groupOf[gk.Kind]
	return read && group == gk.Group || gk == schema.GroupKind{Group: eventsGroup, Kind: kindEvent}
}

func namedNodeClass(kind string) bool { return strings.HasSuffix(kind, kindNodeClass) }

// couldBeNodeClass reports whether a provider could have defined gk: a custom
// resource's group has a dot, and k8s.io is reserved.
func couldBeNodeClass(gk schema.GroupKind) bool { return kube.CouldBeNodeClass(gk) }

var customAPIVersion = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)+/v\d+((alpha|beta)\d+)?$`)

// checkType refuses a type that is meant to be one of Karpenter's but is not
// quite, which would otherwise be ignored as some other kind.
func checkType(t typeMeta) error {
	group := t.groupKind().Group
	lowerVersion, lowerKind := strings.ToLower(t.apiVersion), strings.ToLower(t.kind)
	nearKarpenter := strings.Contains(lowerVersion, "karp") || strings.Contains(lowerVersion, "penter")
	switch {
	case t.kind == "":
		if nearKarpenter {
			return errNoKind
		}
	case lowerKind == "nodepool" || lowerKind == "nodeclaim":
		kind := kindNodePool
		if lowerKind == "nodeclaim" {
			kind = kindNodeClaim
		}
		switch {
		case !nearKarpenter && strings.Contains(group, "."): // another project's
		case t.apiVersion == "":
			return fmt.Errorf("apiVersion is missing: it must be %s", karpenterVersion)
		case t.apiVersion != karpenterVersion:
			return fmt.Errorf("apiVersion %s is not supported: it must be %s", printable(t.apiVersion), karpenterVersion)
		case t.kind != kind:
			return fmt.Errorf("the kind must be spelt %s", kind)
		}
	case namedNodeClass(t.kind):
		if t.apiVersion == "" {
			return errNoAPIVersion
		}
		if want, ok := wellKnownClass(t.kind); ok && want.Group != group {
			return fmt.Errorf("apiVersion %s is wrong: the group of this kind is %s", printable(t.apiVersion), want.Group)
		} else if ok && want.Kind != t.kind {
			return fmt.Errorf("the kind must be spelt %s", want.Kind)
		}
		if group == karpenterGroup || !customAPIVersion.MatchString(t.apiVersion) {
			return fmt.Errorf("apiVersion %s is wrong: it must be the provider's group and a version", printable(t.apiVersion))
		}
	case strings.HasSuffix(lowerKind, "nodeclass") && nearKarpenter:
		return errors.New("the kind must be spelt with NodeClass at its end")
	}
	return nil
}

var (
	errNoKind       = errors.New("kind is missing")
	errNoAPIVersion = errors.New("apiVersion is missing")
)

// wellKnownClass finds a built-in provider's NodeClass by its kind, in any case.
// Plain "NodeClass" could be anyone's.
func wellKnownClass(kind string) (schema.GroupKind, bool) {
	for _, rules := range provider.Set(nil).WithBuiltin() {
		if strings.EqualFold(rules.NodeClass.Kind, kind) && kind != kindNodeClass {
			return rules.NodeClass, true
		}
	}
	return schema.GroupKind{}, false
}
