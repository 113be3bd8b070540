"""The graph neural network's output."""

from lgkde.model.views.base import NodeView


class Learned(NodeView):
    """x = GNN(the other node views). `Distance` runs the encoder, whose logits a score part reads too."""

    sees = "the graph neural network's output"
