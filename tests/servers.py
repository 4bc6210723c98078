"""Real S3 and HDFS servers on loopback, as fixtures."""
