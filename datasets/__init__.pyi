from .readers.matrix import read_svmlight as read_svmlight
