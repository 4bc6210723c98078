class Checkpoint:
    def of_map(self, task, receipt, make):
        yield from make()

    of_reduce = of_map
