package source

import (
	"errors"
	"regexp"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// Kubernetes' parser would work for hours on a quantity such as 1e-999999999, so we look first.
var (
	hugeExponent    = regexp.MustCompile(`[eE][+-]?0*[1-9]\d{3}`)
	errHugeQuantity = errors.New("the quantity is out of range")
)

// checkQuantities consumes a list of resources.
func checkQuantities(s *jsonscan.Scanner) {
	eachMember(s, func(string) {
		start := s.Start()
		if s.Skip(); hugeExponent.Match(s.Since(start)) {
			s.Fail(start, errHugeQuantity)
		}
	})
}

// checkPodQuantities consumes what is kept of a pod's spec.
func checkPodQuantities(s *jsonscan.Scanner) {
	eachMember(s, func(key string) {
		switch {
		case key == "overhead":
			checkQuantities(s)
		case key == "resources":
			eachMember(s, func(string) { checkQuantities(s) })
		case (key == "containers" || key == "initContainers") && s.Peek() == '[':
			for e := s.Array(); e.Next(); {
				checkPodQuantities(s)
			}
		default:
			s.Skip()
		}
	})
}

// eachMember passes over a value that is no object, and allows a key twice, as Kubernetes' decoder would go on too.
func eachMember(s *jsonscan.Scanner, consume func(key string)) {
	if s.Peek() != '{' {
		s.Skip()
		return
	}
	for m := s.Object(); m.Next(); {
		m.Forget()
		consume(string(m.Key))
	}
}
