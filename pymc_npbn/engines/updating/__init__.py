"""The machinery of updating, which `condition` and `probability` share.

`query` splits evidence into independent parts, and `gaussian` solves what it can of each in
closed form. What remains is a `target` over the innovations, for `importance` or `tempering`.
"""
