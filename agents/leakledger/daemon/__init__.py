"""`leakledger agent`: takes batches from every user of a node, ships them, and reports on the node."""
