package differential_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// ledger is how far one build's run has come, and what it has found.
type ledger struct {
	Rounds int `json:"rounds"`
	// Edits counts by kind, and EditsInDoubt those with a MayDrift.
	Edits        map[string]int `json:"edits"`
	EditsInDoubt int            `json:"editsInDoubt"`
	// Findings and Planned count each claim under each edit.
	Findings map[finding]int `json:"findings"`
	Planned  map[string]int  `json:"planned"`
	Faults   []string        `json:"faults"`
}

func readLedger(path string) (*ledger, error) {
	l := &ledger{Edits: map[string]int{}, Findings: map[finding]int{}, Planned: map[string]int{}}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	return l, errors.Join(err, json.Unmarshal(text, l))
}

// writeJSON leaves the old file or the new, whenever the run is cut off.
func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (l *ledger) String() string {
	edits := l.Rounds * poolsPerRound
	return fmt.Sprintf("%d edits, %d with a MayDrift (%.1f%%)\nfindings: %s\nplanned: %s\nedits: %s",
		edits, l.EditsInDoubt, 100*float64(l.EditsInDoubt)/float64(edits), counts(l.Findings), counts(l.Planned), counts(l.Edits))
}

func counts[K ~string](m map[K]int) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, fmt.Sprint(m[key], " ", key))
	}
	return strings.Join(parts, ", ")
}
