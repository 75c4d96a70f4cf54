package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"lull/api"
	"lull/internal/durable"
	"lull/internal/store"
)

const keyBytes = 32

// keyFile is the path of the key. It is read at each use, so that nothing is ever sealed
// with a key that is no longer on disk.
type keyFile string

func (k keyFile) cipher() (cipher.AEAD, error) {
	key, err := os.ReadFile(string(k))
	if err != nil {
		return nil, err
	}
	if len(key) != keyBytes {
		return nil, api.Errorf(api.CodeInternal, "%s is damaged: it has %d bytes, not %d", k, len(key), keyBytes).
			WithHint("put it back from a backup, or delete it and set each secret and account again")
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// make writes a new key, whole or not at all.
func (k keyFile) make() error {
	key, draft := make([]byte, keyBytes), string(k)+".draft"
	_, _ = rand.Read(key)
	_ = os.Remove(draft)
	if err := durable.WriteFile(draft, key); err != nil {
		return err
	}
	return durable.Rename(draft, string(k))
}

// boundTo keeps one entry's sealed value from passing for another's.
func boundTo(id store.SecretID) []byte { return []byte(id.Kind + "/" + id.Name) }

// seal makes the key if there is none.
func (k keyFile) seal(id store.SecretID, plain []byte) ([]byte, error) {
	aead, err := k.cipher()
	if errors.Is(err, fs.ErrNotExist) {
		if err = k.make(); err == nil {
			aead, err = k.cipher()
		}
	}
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, boundTo(id)), nil
}

func (k keyFile) open(id store.SecretID, sealed []byte) ([]byte, error) {
	aead, err := k.cipher()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is missing", k)
	} else if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed, boundTo(id))
	if err != nil {
		return nil, fmt.Errorf("%s is not the key that it was encrypted with", k)
	}
	return plain, nil
}
