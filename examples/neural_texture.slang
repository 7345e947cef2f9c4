// A neural texture: a small grid of features, and a network that turns the features at any point into a colour.
import slangpy;

static const int HIDDEN = 16;

// Its members are named as those of `torch.nn.Linear` are.
struct Linear<int Inputs, int Outputs> : IDifferentiable
{
    float weight[Outputs][Inputs];
    float bias[Outputs];

    [Differentiable]
    float[Outputs] apply(float x[Inputs])
    {
        float y[Outputs] = bias;
        for (int i = 0; i < Outputs; i++)
            for (int j = 0; j < Inputs; j++)
                y[i] += weight[i][j] * x[j];
        return y;
    }
}

struct NeuralTexture : IDifferentiable
{
    DiffTensor<float2, 2> features;
    Linear<2, HIDDEN> hidden;
    Linear<HIDDEN, 3> output;
}

[Differentiable]
float3 colour(NeuralTexture texture, int2 pixel, int size)
{
    float2 features = texture.features.sample((float2(pixel) + 0.5) / size);
    float hidden[HIDDEN] = texture.hidden.apply({ features.x, features.y });
    for (int i = 0; i < HIDDEN; i++)
        hidden[i] = max(hidden[i], 0.05 * hidden[i]);
    float logits[3] = texture.output.apply(hidden);
    return 1.0 / (1.0 + exp(-float3(logits[0], logits[1], logits[2])));
}
