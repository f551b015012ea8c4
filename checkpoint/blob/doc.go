// Package blob lets package checkpoint use S3, Google Cloud Storage and Azure
// Blob Storage, through gocloud.dev. Import it, and the driver that you need:
//
//	import (
//		_ "github.com/troupe-engine/troupe/checkpoint/blob"
//		_ "gocloud.dev/blob/s3blob"    // s3://bucket/name
//		_ "gocloud.dev/blob/gcsblob"   // gs://bucket/name
//		_ "gocloud.dev/blob/azureblob" // azblob://container/name
//	)
//
// A URL's query goes to the driver, which also finds the credentials.
package blob
