"""The release, as the package's metadata and every file that we write state it."""

VERSION = "0.2.0.dev0"
