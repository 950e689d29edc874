package render

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/policy"
	"github.com/nodedrift/nodedrift/rollup"
)

// Gate shows a decision, denials first.
func Gate(decision policy.Decision) *Document {
	d := &Document{conclusion: span{"Allowed", good}}
	var items []item
	for _, f := range decision.Denials {
		items = append(items, bullet(0, span{"DENY ", bad}, span{text: f.Msg}, text(" [%s]", f.Rule).in(faint)))
	}
	for _, f := range decision.Warnings {
		items = append(items, bullet(0, span{"WARN ", busy}, span{text: f.Msg}, text(" [%s]", f.Rule).in(faint)))
	}
	d.list(items)
	if !decision.Allowed {
		d.conclusion = span{"Denied for " + kube.Plural(len(decision.Denials), "reason"), bad}
	}
	if n := len(decision.Warnings); n > 0 {
		d.conclusion.text += ", with " + kube.Plural(n, "warning")
	}
	d.conclusion.text += "."
	return d
}

// Then appends another document, with its conclusion as a paragraph.
func (d *Document) Then(next *Document) *Document {
	out := &Document{blocks: slices.Clone(d.blocks), conclusion: d.conclusion}
	out.paragraph(next.conclusion)
	out.blocks = append(out.blocks, next.blocks...)
	return out
}

var (
	commandData     = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	commandProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// Annotations writes a decision as GitHub workflow commands. plan may be nil; with it, a finding
// points at the manifest that is responsible.
func Annotations(decision policy.Decision, plan *rollup.Plan) string {
	const most = 10 // GitHub drops a step's further annotations of one level.
	places := map[string]string{}
	if plan != nil {
		for _, p := range plan.NodePools {
			if p.Source != "" && p.Source != "standard input" {
				places[p.Name] = fmt.Sprintf(",file=%s,line=%d", commandProperty.Replace(Clean(filepath.ToSlash(p.Source))), max(p.Line, 1))
			}
		}
	}
	var out strings.Builder
	write := func(level string, findings []policy.Finding) {
		for i, f := range findings {
			if i == most-1 && len(findings) > most {
				fmt.Fprintf(&out, "::%s title=nodedrift::%d more are in the step summary.\n", level, len(findings)-i)
				return
			}
			fmt.Fprintf(&out, "::%s title=%s%s::%s\n", level, commandProperty.Replace(Clean("nodedrift "+f.Rule)), places[f.NodePool], escapeLines(f.Msg))
		}
	}
	write("error", decision.Denials)
	write("warning", decision.Warnings)
	fmt.Fprintln(&out, Gate(decision).conclusion.text)
	return out.String()
}

// escapeLines keeps a message's line breaks, which an annotation can show.
func escapeLines(message string) string {
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return commandData.Replace(strings.Join(lines, "\n"))
}
