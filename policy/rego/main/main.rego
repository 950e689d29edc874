# METADATA
# title: nodedrift gate
# description: |
#   The default rules, in the package that conftest reads unless told otherwise. Each member has
#   "rule" and "msg", and "nodePool" when it is about one pool. Nothing else is defined here, so
#   that users' files can share the package.
package main

import data.driftgate.rules

# METADATA
# title: Denials
# entrypoint: true
deny contains finding if some finding in rules.denials

# METADATA
# title: Warnings
# entrypoint: true
warn contains finding if some finding in rules.warnings
