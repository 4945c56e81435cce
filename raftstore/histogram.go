package raftstore

import "github.com/tenon/tenon/internal/raft/histogram"

// A Histogram is a copy of the distribution of a value since the node started.
type Histogram struct {
	Count   uint64   `json:"count"`
	Sum     float64  `json:"sum"`
	Buckets []Bucket `json:"buckets"` // each bound is twice the previous one
}

// A Bucket is the cumulative count of values that are at most Bound.
type Bucket struct {
	Bound float64 `json:"bound"`
	Count uint64  `json:"count"`
}

// exportSeconds returns the durations recorded by ObserveSince, in buckets from 16 µs to 17 s.
func exportSeconds(h *histogram.Recorder) Histogram { return exportHistogram(h, 4, 24, 1e6) }

// exportSizes returns the values recorded by Observe, in buckets from 1 to 16,384.
func exportSizes(h *histogram.Recorder) Histogram { return exportHistogram(h, 0, 14, 1) }

func exportHistogram(h *histogram.Recorder, firstExponent, lastExponent int, perUnit float64) Histogram {
	exported := Histogram{Sum: float64(h.GetSum()) / perUnit}
	for exponent := range histogram.BucketCount {
		if exported.Count += h.GetCount(exponent); firstExponent <= exponent && exponent <= lastExponent {
			exported.Buckets = append(exported.Buckets, Bucket{float64(uint64(1)<<exponent) / perUnit, exported.Count})
		}
	}
	return exported
}
