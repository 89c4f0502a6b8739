"""Real servers for flows to connect to, on loopback. The benchmark and the tests of connectors share them."""
