"""What each of SciPy's filters means, as steps that kernels run. Nothing here touches an image."""
