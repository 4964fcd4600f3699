from boostcore._tree.histogram.tree_buffer cimport TreeBuffer


cdef TreeBuffer prune_tree(TreeBuffer tree, double leaf_cost, int n_outputs)
