import multiprocessing

from arrays import FIXED, SIZE, steps, zeros


def serve():
    replies = []
    for _ in steps():
        replies.append(zeros(SIZE))  # leak
        if FIXED:
            replies.clear()


if __name__ == "__main__":
    process = multiprocessing.get_context("spawn").Process(target=serve)
    process.start()
    process.join()
