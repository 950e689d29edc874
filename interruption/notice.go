package interruption

import "strings"

// Notice is what one cloud message says about one instance. In JSON it is a
// [Termination] with an added instanceID.
type Notice struct {
	// InstanceID is an EC2 instance id or an Azure machine name. It is empty
	// for EC2 metadata documents, which are about the instance that read them.
	InstanceID string `json:"instanceID,omitempty"`
	Termination
}

// Matches reports whether the notice names the instance with this Kubernetes provider id.
func (n Notice) Matches(providerID string) bool {
	if n.InstanceID == "" {
		return false
	}
	// Azure varies the case of its ids, and calls a scale set's machine "<set>_<index>".
	id := strings.ToLower(providerID)
	if _, member, ok := strings.Cut(id, "/virtualmachinescalesets/"); ok {
		id = strings.Replace(member, "/virtualmachines/", "_", 1)
	}
	return strings.EqualFold(id[strings.LastIndexByte(id, '/')+1:], n.InstanceID)
}

func (q *inquiry) readNotices() {
	for _, n := range q.Notices {
		if n.Cause != "" && (n.InstanceID == "" || n.Matches(q.providerID())) {
			q.signals = append(q.signals, signal{Termination: n.Termination, source: fromNotice, mayBeEcho: n.Cause.generic()})
		}
	}
}
