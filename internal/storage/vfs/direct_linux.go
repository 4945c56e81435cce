package vfs

import "syscall"

// directFlags open a file so that a write bypasses the page cache and is durable when it returns.
const directFlags = syscall.O_DIRECT | syscall.O_DSYNC
