"""What ``fuel`` lacks on purpose, with what to use instead."""

LEFT_OUT = {
    "fuel.streams.ServerDataStream": "Wrap the stream in fuel.transformers.MultiProcessing.",
    "fuel.datasets.hdf5.PytablesDataset": "Use H5PYDataset, or IndexableDataset on h5py's arrays.",
    "fuel.server.start_server": "Wrap the stream in fuel.transformers.MultiProcessing.",
}
