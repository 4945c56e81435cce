package backup

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/internal/machine"
)

func newSampleBackup(t testing.TB) ([]byte, Info) {
	var file bytes.Buffer
	info := Info{Cluster: "c", Taken: time.Unix(5, 6).UTC(), Index: 7}
	require.NoError(t, Write(&file, info, machine.New().Snapshot()))
	info.Bytes = int64(file.Len())
	return file.Bytes(), info
}

func loadBackup(file []byte) error {
	_, _, err := Load(bytes.NewReader(file), nil)
	return err
}

func TestRoundTrip(t *testing.T) {
	file, expected := newSampleBackup(t)
	var copied bytes.Buffer
	info, err := Copy(&copied, iotest.DataErrReader(bytes.NewReader(file)), nil)
	require.NoError(t, err)
	require.Equal(t, expected, info)
	_, info, err = Load(iotest.OneByteReader(&copied), nil)
	require.NoError(t, err)
	require.Equal(t, expected, info)
}

func TestAnyCorruptionReturnsErrCorrupt(t *testing.T) {
	file, _ := newSampleBackup(t)
	for bit := range 8 * len(file) {
		flipped := slices.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		require.ErrorIs(t, loadBackup(flipped), ErrCorrupt, "bit %d", bit)
		require.ErrorIs(t, loadBackup(file[:bit/8]), ErrCorrupt, "truncated at %d", bit/8)
	}
	require.ErrorIs(t, loadBackup(append(file, 0)), ErrCorrupt)
}

func TestNewerFormatReturnsErrNewer(t *testing.T) {
	header := append([]byte(magic), formatVersion+1)
	sum := newChecksum()
	sum.Write(header)
	checksum := sum.Sum(nil)
	slices.Reverse(checksum)
	require.ErrorIs(t, loadBackup(append(header, checksum...)), ErrNewer)
}

func TestIOErrorIsNotReportedAsCorruption(t *testing.T) {
	file, _ := newSampleBackup(t)
	ioErr := errors.New("broken")
	_, _, err := Load(io.MultiReader(bytes.NewReader(file[:50]), iotest.ErrReader(ioErr)), nil)
	require.Equal(t, ioErr, err)

	r, w := io.Pipe()
	r.CloseWithError(ioErr)
	_, err = Copy(w, bytes.NewReader(file), nil)
	require.Equal(t, ioErr, err)
}

func FuzzLoad(f *testing.F) {
	file, _ := newSampleBackup(f)
	f.Add(file)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := loadBackup(data); err != nil {
			require.True(t, errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNewer), err)
		}
	})
}
