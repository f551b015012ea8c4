// Package cloud lists the imports that add the cloud stores, so that package
// checkpoint can name them without depending on them.
package cloud

// Package registers the schemes of Drivers.
const Package = "github.com/troupe-engine/troupe/checkpoint/blob"

// Drivers holds the import path of each scheme's driver.
var Drivers = map[string]string{
	"s3":     "gocloud.dev/blob/s3blob",
	"gs":     "gocloud.dev/blob/gcsblob",
	"azblob": "gocloud.dev/blob/azureblob",
}
