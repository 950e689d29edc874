package install_test

import (
	"debug/elf"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

func TestTheImageRunsFromItsLayer(t *testing.T) {
	g, platform := NewWithT(t), "linux/"+runtime.GOARCH
	out, err := exec.Command("make", "-C", stack.Path(), "image", "VERSION=v0.0.0-e2e", "PLATFORMS="+platform).CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", out)
	run := func(program string, args ...string) string {
		t.Helper()
		result := cluster.StartProgram(t, program, nil, args...).Wait(t)
		g.Expect(result.ExitCode).To(BeZero(), result.Stderr)
		return result.Stdout
	}

	crane, registry, dir := stack.Tool("crane"), stack.FreeAddress(t), t.TempDir()
	image := registry + "/nodedrift:e2e"
	cluster.StartProgram(t, crane, nil, "registry", "serve", "--address", registry)
	g.Eventually(func() int { return cluster.StartProgram(t, crane, nil, "catalog", registry).Wait(t).ExitCode }, stack.Timeout, "1s").Should(BeZero())
	run(crane, "push", stack.Path("dist", "image"), image)
	run(crane, "validate", "--remote", image)

	var config struct {
		Config struct {
			User       string
			Entrypoint []string
		}
	}
	g.Expect(json.Unmarshal([]byte(run(crane, "config", "--platform", platform, image)), &config)).To(Succeed())
	g.Expect(config.Config.User).To(Equal("65532:65532"))
	g.Expect(config.Config.Entrypoint).To(HaveLen(1))

	archive := filepath.Join(dir, "root.tar")
	run(crane, "export", "--platform", platform, image, archive)
	g.Expect(run("tar", "-xvvf", archive, "-C", dir)).To(MatchRegexp(`^-rwxr-xr-x root/root .* nodedrift\n$`))
	binary := filepath.Join(dir, config.Config.Entrypoint[0])
	g.Expect(run(binary, "--version")).To(ContainSubstring("v0.0.0-e2e"))
	g.Expect(run(binary, "status", "--from", stack.Path("examples", "clusters", "kwok", "steady.json"))).To(ContainSubstring("UpToDate"))

	// The image has no libraries and no loader.
	program, err := elf.Open(binary)
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = program.Close() }()
	g.Expect(program.Section(".interp")).To(BeNil())
}
