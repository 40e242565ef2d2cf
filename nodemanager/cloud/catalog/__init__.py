"""Facts about instance types, images and subnets: from the cloud, from a cache of it, or from tables."""
