package compact

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/require"
)

func TestValuesRoundTrip(t *testing.T) {
	require.LessOrEqual(t, unsafe.Sizeof(TaggedString{}), uintptr(16))
	require.LessOrEqual(t, unsafe.Sizeof(Pair[int]{}), uintptr(24))
	unpack := func(p Pair[int]) []any { return []any{p.Key(), p.Value(), p.Pointer()} }
	require.Equal(t, []any{"", "", (*int)(nil)}, unpack(Pair[int]{}))
	texts := []string{"", "\x00", "text", strings.Repeat("x", 1<<17)}
	for _, key := range texts {
		tagged := MakeTaggedString(key, pointerTag)
		require.Equal(t, []any{key, uint32(pointerTag)}, []any{tagged.String(), tagged.Tag()})
		for _, value := range texts {
			require.Equal(t, []any{key, value, (*int)(nil)}, unpack(MakePair[int](key).WithPointer(new(1)).WithValue(value)))
		}
		for _, pointer := range []*int{nil, new(7)} {
			require.Equal(t, []any{key, "", pointer}, unpack(MakePair[int](key).WithValue("old").WithPointer(pointer)))
		}
	}
}

func TestPairRetainsOnlyMemoryThatItUses(t *testing.T) {
	key, value, unused := strings.Repeat("k", 64), strings.Repeat("v", 64), strings.Repeat("u", 64)
	keyData, valueData, unusedData := weak.Make(unsafe.StringData(key)), weak.Make(unsafe.StringData(value)), weak.Make(unsafe.StringData(unused))
	pairs := []Pair[string]{MakePair[string](key[60:]).WithValue(unused[:0]), MakePair[string](unused[:0]).WithPointer(new(value))}
	runtime.GC()
	require.NotNil(t, keyData.Value())
	require.NotNil(t, valueData.Value())
	require.Nil(t, unusedData.Value())
	runtime.KeepAlive(pairs)
}
