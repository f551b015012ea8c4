//go:build linux

package cloudtest

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob/azureblob"

	"github.com/troupe-engine/troupe/checkpoint/blob"
	"github.com/troupe-engine/troupe/internal/errs"
)

const azureAccount = "tester"

var (
	azureKey   = base64.StdEncoding.EncodeToString([]byte(secretKey))
	tryingOnce = &container.ClientOptions{ClientOptions: azcore.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}, Transport: http.DefaultClient}}
)

func setUpAzure() error {
	return setenv("AZURE_STORAGE_ACCOUNT="+azureAccount, "AZURE_STORAGE_KEY="+azureKey)
}

func startAzure(t *testing.T) *cloud {
	addr, port := freeAddr(t)
	server := exec.Command("azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port,
		"--inMemoryPersistence", "--silent", "--disableTelemetry", "--skipApiVersionCheck")
	server.Dir, server.Env = t.TempDir(), append(os.Environ(), "AZURITE_ACCOUNTS="+azureAccount+":"+azureKey)
	serve(t, "Azurite, with azurite-blob on the PATH", server)

	key, err := container.NewSharedKeyCredential(azureAccount, azureKey)
	must(t, err)
	client, err := container.NewClientWithSharedKeyCredential(fmt.Sprintf("http://%s/%s/%s", addr, azureAccount, bucket), key, tryingOnce)
	must(t, err)
	awaitServer(t, func(ctx context.Context) error {
		_, err := client.Create(ctx, nil)
		return err
	})
	c := newCloud(t, forwardTo(t, addr))
	c.locateIn = func(bucket, name string) string {
		return fmt.Sprintf("azblob://%s/%s?protocol=http&localemu=true&domain=%s", bucket, name, c.proxy.Listener.Addr())
	}
	return c
}

// A shared access signature is in the URL of each request, which net/http's errors quote.
func hidesTheSignature(t *testing.T) {
	hangingUp := newCloud(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	client, err := container.NewClientWithNoCredential(hangingUp.proxy.URL+"/account/container?sig=hidden", tryingOnce)
	must(t, err)
	opened, err := azureblob.OpenBucket(t.Context(), client, nil)
	must(t, err)
	defer opened.Close()
	store, err := blob.Opener(opened)(t.Context(), nil)
	must(t, err)
	_, err = store.Open(t.Context(), "file")
	if isOnly(t, err, errs.Unavailable); strings.Contains(fmt.Sprint(err), "hidden") {
		t.Errorf("got the error %v", err)
	}
}
