package provider

import corev1 "k8s.io/api/core/v1"

// Signal is how a cloud, or a handler of its messages, marks a Node that is about to go. It has a Taint or a Condition.
type Signal struct {
	Taint string
	// Condition counts while it is True. Its message may name a scheduled event, which outranks Cause.
	Condition corev1.NodeConditionType
	// Cause is one of package interruption's, or empty if the mark alone shows none.
	Cause string
	// Label must have LabelValue for the Cause to hold. Otherwise the node is going for an unknown one.
	Label, LabelValue string
}

// Signal finds a signal by its taint's key or its condition's type, whatever the node's provider. It does not allocate.
func (s Set) Signal(name string) (Signal, bool) {
	find := func(signals []Signal) (Signal, bool) {
		for _, signal := range signals {
			if name != "" && (signal.Taint == name || string(signal.Condition) == name) {
				return signal, true
			}
		}
		return Signal{}, false
	}
	for _, rules := range s {
		if signal, ok := find(rules.Signals); ok {
			return signal, true
		}
	}
	for _, signals := range [...][]Signal{awsSignals(), azureSignals(), gcpSignals()} {
		if signal, ok := find(signals); ok {
			return signal, true
		}
	}
	return Signal{}, false
}
