package autodiff_test

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualAveragesALossAsTheExampleDoes(t *testing.T) {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../../docs/gradients.md"))), "### Averaging a loss")
	_, block, _ := strings.Cut(section, "```go\n")
	block, _, _ = strings.Cut(block, "```")
	example := strings.ReplaceAll(string(must(os.ReadFile("example_test.go"))), "\t", "")
	if block == "" || !strings.Contains(example, block) {
		t.Errorf("ExampleTape_WatchShared does not have the manual's code:\n%s", block)
	}
}
