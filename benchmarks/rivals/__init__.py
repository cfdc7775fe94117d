"""The engines that `make bench` holds EzFlow against."""
