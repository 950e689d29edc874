package cli_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestManualListsEveryWarningCode(t *testing.T) {
	g := NewWithT(t)
	var pages strings.Builder
	for _, page := range manual(t) {
		pages.WriteString(readFile(t, page))
	}
	code, found := regexp.MustCompile(`(?:\bwarn\(|\bCode: +|\bcode[A-Z]\w+ += )"([A-Z]\w+)"`), 0
	g.Expect(fs.WalkDir(os.DirFS("."), ".", func(path string, entry fs.DirEntry, err error) error {
		if (path == ".cache" || path == "e2e") && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			for _, match := range code.FindAllStringSubmatch(readFile(t, path), -1) {
				if found++; !strings.Contains(pages.String(), "`"+match[1]+"`") {
					t.Errorf("%s has the code %s, which the manual lacks", path, match[1])
				}
			}
		}
		return err
	})).To(Succeed())
	g.Expect(found).To(BeNumerically(">", 30))
}
