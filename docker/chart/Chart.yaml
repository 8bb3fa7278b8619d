apiVersion: v2
name: firn
description: Keeps Snowflake equal to a source database, in one process.
type: application
version: 0.1.0
appVersion: 0.1.0
