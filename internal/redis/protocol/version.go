package protocol

// The Redis version that INFO, HELLO and scripts report. Some clients use it for feature detection.
const (
	RedisVersion = "7.4.0"
	// RedisVersionNumber is RedisVersion with one byte each for major, minor and patch.
	RedisVersionNumber = 0x07_04_00
)
