package differential_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

const (
	imageTerms  = "amiSelectorTerms"
	subnetTerms = "subnetSelectorTerms"
	groupTerms  = "securityGroupSelectorTerms"
)

// classFields has values for an EC2NodeClass's other fields. Many spell one thing in two ways.
var classFields = map[string][]string{
	"role":                     {`node`, `other-node`},
	"tags":                     {`null`, `{}`, `{team: web}`, `{team: batch}`, `{team: web, cost: ""}`},
	"userData":                 {`null`, `""`, `"#!/bin/bash\necho 1"`, `"#!/bin/bash\necho 1\n"`},
	"detailedMonitoring":       {`null`, `false`, `true`},
	"associatePublicIPAddress": {`null`, `false`, `true`},
	"instanceStorePolicy":      {`null`, `RAID0`},
	"ipPrefixCount":            {`null`, `1`, `2`},
	"metadataOptions": {
		`null`, `{}`, `{httpTokens: required}`, `{httpPutResponseHopLimit: 2}`,
		`{httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 1, httpTokens: required}`,
	},
	"kubelet": {
		`null`, `{}`, `{maxPods: 110}`, `{cpuCFSQuota: false}`, `{clusterDNS: [10.0.0.10, 10.0.0.11]}`, `{clusterDNS: [10.0.0.11, 10.0.0.10]}`,
		`{evictionSoft: {memory.available: 5%}, evictionSoftGracePeriod: {memory.available: 1m}}`,
		`{evictionSoft: {memory.available: 5%}, evictionSoftGracePeriod: {memory.available: 60s}}`,
	},
	"blockDeviceMappings": {
		`null`, `[]`, `[{deviceName: /dev/xvda, ebs: {volumeSize: 1Ti}}]`, `[{deviceName: /dev/xvda, ebs: {volumeSize: 1024Gi}}]`,
		`[{deviceName: /dev/xvda, ebs: {volumeSize: 1Ti}, rootVolume: false}]`, `[{deviceName: /dev/xvda, ebs: {volumeSize: 1Ti, encrypted: false}}]`,
	},
}

// editClass changes one thing in an EC2NodeClass's spec, and says what kind of thing.
func (e editor) editClass(spec object) string {
	switch kind := pick(e, imageTerms, imageTerms, subnetTerms, groupTerms, "", ""); kind {
	case imageTerms:
		e.editImages(spec)
		return kind
	case subnetTerms:
		ids := lo.Map(stack.AWSAccount().Subnets, func(s stack.Subnet, _ int) string { return s.ID })
		spec[kind] = e.editTerms(spec[kind].([]any), append(ids, "subnet-0000000000000dead"), networkTerms()...)
		return kind
	case groupTerms:
		ids := lo.Map(stack.AWSAccount().SecurityGroups, func(g stack.SecurityGroup, _ int) string { return g.ID })
		spec[kind] = e.editTerms(spec[kind].([]any), append(ids, "sg-0000000000000dead"), append(networkTerms(), `{name: nodes}`, `{name: ingress}`)...)
		return kind
	}
	field := pick(e, slices.Sorted(maps.Keys(classFields))...)
	setOrDrop(spec, field, parse[any](pick(e, classFields[field]...)))
	return field
}

func networkTerms() []string {
	const discovery = stack.DiscoveryTag + ": " + stack.ClusterName
	return []string{`{tags: {` + discovery + `}}`, `{tags: {` + discovery + `, tier: private}}`, `{tags: {tier: private}}`, `{tags: {tier: public}}`, `{tags: {tier: "*"}}`}
}

func (e editor) editImages(spec object) {
	terms := spec[imageTerms].([]any)
	alias, _ := terms[0].(object)["alias"].(string)
	family := familyOf(spec)
	if e.IntN(5) < 3 {
		if e.IntN(8) == 0 {
			family = pick(e, "AL2023", "Bottlerocket")
		}
		versions := map[string][]string{
			"AL2023":       {stack.OldRelease, stack.OldRelease, stack.MidRelease, stack.NewRelease, "latest", "v20190101"},
			"Bottlerocket": {"1.46.0", "v1.46.0", "1.47.0", "v1.47.0", "latest", "v1.4.0"},
		}
		spec[imageTerms] = []any{object{"alias": strings.ToLower(family) + "@" + pick(e, versions[family]...)}}
		setOrDrop(spec, "amiFamily", pick[any](e, nil, family))
		return
	}
	if alias != "" {
		terms = nil // An alias stands alone.
	}
	ids := []string{"ami-0000000000000dead"}
	for _, image := range stack.AWSAccount().Images {
		if strings.HasPrefix(image.Name, "bottlerocket") == (family == "Bottlerocket") && !strings.Contains(image.Name, stack.MidRelease) {
			ids = append(ids, image.ID)
		}
	}
	spec["amiFamily"] = family
	spec[imageTerms] = e.editTerms(terms, ids, `{tags: {channel: stable}}`, `{tags: {hardened: "true"}}`, `{name: "golden-next-*"}`,
		`{name: "amazon-eks-node-al2023-*-standard-*-`+stack.OldRelease+`"}`, `{ssmParameter: /images/stable/x86_64}`)
}

func familyOf(class object) string {
	if family, ok := class["amiFamily"].(string); ok {
		return family
	}
	if strings.HasPrefix(class[imageTerms].([]any)[0].(object)["alias"].(string), "bottlerocket") {
		return "Bottlerocket"
	}
	return "AL2023"
}

// editTerms gives a selector other terms: by id, or from the queries.
func (e editor) editTerms(terms []any, ids []string, queries ...string) []any {
	byID := lo.Map(some(e, ids...), func(id string, _ int) any { return object{"id": id} })
	query := parse[any](pick(e, queries...))
	switch how := pick(e, "ids", "ids", "ids", "query", "add id", "add query", "keep some", "repeat"); {
	case how == "query":
		return []any{query}
	case how == "ids" || len(terms) == 0:
		return byID[:min(len(byID), 4)]
	case how == "add id":
		return append(terms, byID[0])
	case how == "add query":
		return append(terms, query)
	case how == "keep some":
		return some(e, terms...)
	}
	return append([]any{pick(e, terms...)}, terms...)
}
