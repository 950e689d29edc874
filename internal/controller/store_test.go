package controller

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestARefusalAfterAWorkingWatchIsBelievedOnlyOnceItLasts(t *testing.T) {
	t.Parallel()
	g, refused := NewWithT(t), errors.New("forbidden")
	s := newStore(nil, kind[*corev1.Node]{example: &corev1.Node{}})
	s.note(refused)
	g.Expect(s.justBroke(time.Now())).To(BeFalse(), "it never worked")
	s.note(nil)
	s.note(refused)
	g.Expect(s.justBroke(time.Now())).To(BeTrue())
	g.Expect(s.justBroke(time.Now().Add(time.Hour))).To(BeFalse())
	s.note(nil)
	g.Expect(s.justBroke(time.Now())).To(BeFalse())
}
